#pragma once

#include "lodc/framework/ir/builder.h"
