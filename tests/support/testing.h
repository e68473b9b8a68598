#pragma once

#include <lodc/lodc.h>

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <functional>
#include <initializer_list>
#include <random>
#include <string>

template <>
struct Catch::StringMaker<lodc::LoDTensor> {
  static std::string convert(const lodc::LoDTensor& tensor) { return to_string(tensor); }
};
template <>
struct Catch::StringMaker<lodc::Type> {
  static std::string convert(const lodc::Type& type) { return to_string(type); }
};
template <>
struct Catch::StringMaker<lodc::Dim> {
  static std::string convert(lodc::Dim dim) { return to_string(dim); }
};

namespace lodc::test {

inline LoDTensor operator""_t(const char* text, size_t size) { return parse_tensor({text, size}); }

/// Empty if the two have one shape and LoD, and values within `tolerance * (1 + |wanted|)`. NaNs must match. Floats of
/// either width compare; other types must be the same.
std::string difference(const LoDTensor& actual, const LoDTensor& wanted, double tolerance = 1e-5);

/// Runs the program once, optimised and verified, and checks that -O0 gives the same. Parameters start from `scope`.
TensorMap run_both_ways(const Program& program, const TensorMap& feeds, const std::vector<VarRef>& fetch = {},
                        const Scope& scope = {}, double tolerance = 1e-5);
/// The same for one variable.
LoDTensor value_of(const Var& var, const TensorMap& feeds = {});

/// The message of the Error that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);
/// Empty if `text` holds every part; otherwise it says which is missing.
std::string missing_from(const std::string& text, std::initializer_list<std::string> parts);

/// The types of the ops that the plan calls, in order.
std::vector<std::string> call_types(const Plan& plan);
/// The types of the root block's ops of one role.
std::vector<std::string> op_types(const Program& program, Role role);

/// The operations of one run's matrix products, outside scans.
int64_t product_operations(const Program& program, const TensorMap& feeds, CompileOptions options, Scope scope = {});

/// Runs `body` under each instruction set that this processor has.
void on_each_target(const std::function<void()>& body);

/// Normally distributed if `dtype` is a float; otherwise from 0 to `limit` - 1.
LoDTensor random_tensor(std::mt19937& random, DType dtype, const Dims& dims, std::vector<Offsets> lod = {},
                        int64_t limit = 2);
/// `lengths` sequences of such rows.
LoDTensor random_sequences(std::mt19937& random, DType dtype, const std::vector<int64_t>& lengths,
                           const std::vector<int64_t>& row_dims = {}, int64_t limit = 2);

/// A new folder, removed with its contents at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }
  Path operator/(const std::string& name) const { return path_ / name; }

 private:
  Path path_;
};

std::string environment(const char* name, const std::string& otherwise = "");

/// What a script of tests/ prints. Fails if the script does.
std::string python_output(const std::string& script_and_arguments);

/// A case of tests/ops/cases, which harness.py describes.
struct OpCase {
  std::string op;
  std::string batch;
  std::string text;
  std::vector<std::string> wrt;
  TensorMap inputs{};
  TensorMap wanted{};

  /// With `dtype` as the float type under test.
  Program program(DType dtype) const;
  TensorMap feeds(DType dtype) const;
};

/// `selection` is "FAMILY" or "FAMILY WORD".
std::vector<OpCase> op_cases(const std::string& selection);

}  // namespace lodc::test

#define CHECK_CLOSE(...) CHECK_THAT(lodc::test::difference(__VA_ARGS__), Catch::Matchers::Equals(""))
#define CHECK_MENTIONS(text, ...) CHECK_THAT(lodc::test::missing_from(text, {__VA_ARGS__}), Catch::Matchers::Equals(""))
/// The statement throws an Error whose message holds each of the parts that follow.
#define CHECK_FAILS(statement, ...) \
  CHECK_MENTIONS(lodc::test::error_of([&] { static_cast<void>(statement); }), __VA_ARGS__)
