#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lodc::tools {

/// Every flag of every command.
struct Arguments {
  std::string model;
  std::vector<std::string> plugins;
  std::map<std::string, std::vector<int64_t>> shapes;
  std::string weights;
  std::string parameters;
  std::string output;
  bool json = false;

  std::string loss;
  std::vector<std::string> wrt;

  std::vector<std::string> fetch;
  int level = 2;
  bool inference = false;
  std::vector<std::string> disable;
  std::string dump_after;

  std::string feed;
  std::string save;
  std::string profile;
  int threads = 0;
  bool check_finite = false;

  std::vector<std::string> calibrate;
  std::vector<std::string> keep;

  bool compiled = false;
  std::optional<bool> fold;

  std::vector<std::string> ops;

  std::map<std::string, int64_t> max;
  std::string name = "model";
  std::vector<std::string> predict;
};

// Each returns what goes to standard output, so that a command that fails prints nothing there.
std::string shapes(const Arguments& arguments);
std::string backward(const Arguments& arguments);
std::string run(const Arguments& arguments);
std::string plan(const Arguments& arguments);
std::string dot(const Arguments& arguments);
std::string report(const Arguments& arguments);
std::string ops(const Arguments& arguments);
/// Whether `convert` writes a Paddle model to this path.
bool names_paddle_model(const std::string& output);
std::string convert(const Arguments& arguments);
std::string export_code(const Arguments& arguments);
std::string quantize(const Arguments& arguments);

}  // namespace lodc::tools
