add_library(lodc_example_support STATIC support/corpus.cc support/training.cc)
target_link_libraries(lodc_example_support PUBLIC lodc::lodc)
lodc_target_defaults(lodc_example_support)

foreach(example classify)
  lodc_add_program(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE lodc_example_support)
endforeach()
