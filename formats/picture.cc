#include "lodc/formats/picture.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <thread>

#include "lodc/formats/file.h"

namespace lodc {
namespace {

constexpr const char* advice = "fold it, or lay out its DOT yourself";

/// A stream of the child's. Unlike a pipe, it cannot fill up or raise a signal.
class Spool {
 public:
  explicit Spool(std::string_view text = "") : file_(std::tmpfile()) {
    const bool written = file_ && std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size() &&
                         std::fseek(file_.get(), 0, SEEK_SET) == 0;
    require(written, "cannot write a temporary file for Graphviz: {}", std::generic_category().message(errno));
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string text() const {
    std::string all(std::max<off_t>(0, lseek(descriptor(), 0, SEEK_END)), '\0');
    require(pread(descriptor(), all.data(), all.size(), 0) == std::ssize(all), "cannot read what Graphviz wrote");
    return all;
  }

 private:
  std::unique_ptr<std::FILE, FileCloser> file_;
};

pid_t start_graphviz(const std::array<Spool, 3>& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int k = 0; k < 3; ++k) posix_spawn_file_actions_adddup2(&actions, streams.at(k).descriptor(), k);
  std::string program = "dot", format = "-Tsvg";
  const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require(
      error == 0,
      "pictures need Graphviz, but its program `dot` cannot be run ({}); install it, as with `apt install graphviz` "
      "or `conda install graphviz`",
      std::generic_category().message(error));
  return child;
}

std::string run_graphviz(const std::string& dot) {
  constexpr std::chrono::seconds patience{60};
  const std::array<Spool, 3> streams{Spool(dot), Spool(), Spool()};
  const pid_t child = start_graphviz(streams);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      fail("Graphviz did not lay out the graph in {} s; {}", patience.count(), advice);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  // The exit status says too little: it also reports a single edge that found no good route.
  const std::string svg = streams[1].text();
  const size_t start = svg.find("<svg");
  if (start == std::string::npos || svg.rfind("</svg>") == std::string::npos)
    fail("Graphviz failed: {}", printable(streams[2].text().substr(0, 300)));
  return svg.substr(start);
}

std::string tooltip(const Diagram& diagram, std::string_view id) {
  size_t index = 0;
  if (id.empty() || std::from_chars(id.data() + 1, id.data() + id.size(), index).ec != std::errc()) return "";
  if (id.front() == 'n') return diagram.nodes.at(index).tooltip;
  return id.front() == 'e' ? diagram.edges.at(index).tooltip : diagram.boxes.at(index).title;
}

/// Swaps each id for a tooltip. Graphviz's own tooltips let through whatever looks like an entity.
std::string with_tooltips(std::string_view svg, const Diagram& diagram) {
  const auto take_until = [&](std::string_view mark) {
    const size_t at = std::min(svg.find(mark), svg.size());
    const std::string_view before = svg.substr(0, at);
    svg.remove_prefix(std::min(at + mark.size(), svg.size()));
    return before;
  };
  constexpr std::string_view group = "<g id=\"";
  std::string result(take_until(group));
  while (!svg.empty()) {
    const std::string text = tooltip(diagram, take_until("\""));
    result += fmt::format("<g{}>", take_until(">"));
    if (svg.starts_with("\n<title>")) take_until("</title>");
    if (!text.empty()) result += fmt::format("<title>{}</title>", xml_text(text));
    result += take_until(group);
  }
  return result;
}

}  // namespace

std::string to_svg(const Diagram& diagram) {
  constexpr size_t most_nodes = 3000;
  require(diagram.nodes.size() <= most_nodes, "the graph has {} nodes, and a picture can have {}; {}",
          diagram.nodes.size(), most_nodes, advice);
  return with_tooltips(run_graphviz(to_dot(diagram)), diagram);
}

std::string to_svg(const Program& program, const PictureOptions& options) {
  return to_svg(arranged(diagram_of(program), options));
}

std::string to_svg(const Plan& plan, const PictureOptions& options) {
  return to_svg(arranged(diagram_of(plan), options));
}

}  // namespace lodc
