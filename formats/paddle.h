#pragma once

// PaddlePaddle's models. `load_model` and `load_parameters` call these for Paddle's files; docs/paddle.md has the rest.

#include "lodc/formats/model.h"

namespace lodc {

/// True for a folder, a prefix of `.pdmodel` or `.json`, or a file that is named or begins as Paddle's programs do.
bool is_paddle_model(const Path& path);

/// The file that holds the program of the model at `path`.
Path paddle_program_file(const Path& path);

/// Reads `__model__` with separate or combined parameters, or `.pdmodel` or `.json` with `.pdiparams`.
Model load_paddle_model(const Path& path, const LoadOptions& options = {});

/// Writes the ops and parameters that give `outputs`, in inference mode. A path that ends in `.pdmodel` gives that and
/// a `.pdiparams`; any other is a folder for `__model__` and a file for each parameter. Fails, and writes nothing, with
/// every op that Paddle lacks or would compute differently.
void save_paddle_model(const Path& path, const Program& program, const Scope& scope,
                       const std::vector<VarRef>& outputs = {});

/// True for a folder, or a file that begins as Paddle's tensors do.
bool is_paddle_parameters(const Path& path);

/// The tensors of a `save_persistables` folder that `program` has variables for, or those of a combined file, which
/// must hold just its parameters. The names of a folder's other files go to `others`.
TensorMap read_paddle_parameters(const Path& path, const Program& program, std::vector<std::string>& others);

/// Paddle's ops that lodc runs, sorted. Any op that you register loads under its own name too.
std::vector<std::string> paddle_op_types();

}  // namespace lodc
