// An op and a pass for the tests of `lodc --plugin`.

#include <lodc/lodc.h>

void lodc_plugin(std::vector<lodc::Pass>& passes) {
  lodc::register_op(
      lodc::OpSchema("cube", "X to the power of 3.").input("X").output("Out").expand([](lodc::Expansion& e) {
        e.set_output("Out", square(e.input("X")) * e.input("X"));
      }));
  // It changes the result, so that a test can tell whether it ran.
  const auto drop_relu = [](lodc::Rewriter& r) {
    if (r.is("relu")) r.replace(r.input("X"));
  };
  passes.push_back({"drop_relu", [=](lodc::Program& program) { rewrite(program, drop_relu); }});
}
