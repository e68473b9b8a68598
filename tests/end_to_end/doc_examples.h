#pragma once

// What the C++ blocks of the docs may use without an include of their own.

#include <lodc/lodc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

/// Each page's blocks, by the page's name. doc_pages.py writes the definition.
using DocPages = std::map<std::string, void (*)()>;
extern const DocPages doc_pages;
