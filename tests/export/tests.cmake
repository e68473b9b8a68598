# Exported models, which each test compiles and loads.

file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cc)
lodc_join_sources(sources)
lodc_add_tests(lodc_export_tests ${sources})
target_link_libraries(lodc_export_tests PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(lodc_export_tests PRIVATE LODC_CXX="${CMAKE_CXX_COMPILER}")
if(LODC_SANITIZE)
  # A model's structs are known only at run time, so its entry is called through another type than its own.
  target_compile_options(lodc_export_tests PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  # The sanitizers go into the exported code too, which makes it slow to compile.
  catch_discover_tests(lodc_export_tests TEST_SPEC "[sanitized]")
else()
  catch_discover_tests(lodc_export_tests)
endif()
