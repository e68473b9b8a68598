# Random programs. For other seeds, run `lodc_random_programs FIRST COUNT`.

file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cc)
lodc_join_sources(sources)
lodc_add_program(lodc_random_programs ${sources})
target_include_directories(lodc_random_programs PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(lodc_random_programs PRIVATE -O0)
foreach(first 0 100 200)
  add_test(NAME "random programs from ${first}" COMMAND lodc_random_programs ${first} 100)
endforeach()
