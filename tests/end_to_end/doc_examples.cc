#include "end_to_end/doc_examples.h"

int main(int argc, char** argv) {
  try {
    lodc::require(argc == 2 && doc_pages.contains(argv[1]), "usage: lodc_doc_examples PAGE");
    doc_pages.at(argv[1])();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
