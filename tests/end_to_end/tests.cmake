# Tests that use lodc from outside: the command, the docs, the examples and other CMake projects.

set(here ${CMAKE_CURRENT_LIST_DIR})
set(doc_pages ${LODC_PYTHON} -B ${here}/doc_pages.py)

# The C++ of every page goes into one file, which compiles in little more time than one page would.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(doc_source ${CMAKE_CURRENT_BINARY_DIR}/doc_pages.cc)
add_custom_command(OUTPUT ${doc_source} COMMAND ${doc_pages} cpp ${doc_source} ${pages}
  DEPENDS ${pages} ${here}/doc_pages.py VERBATIM)
set_source_files_properties(${doc_source} PROPERTIES COMPILE_OPTIONS -Wno-unused)
lodc_add_program(lodc_doc_examples ${here}/doc_examples.cc ${doc_source})
target_include_directories(lodc_doc_examples PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(lodc_doc_examples PRIVATE -O0)
foreach(page IN LISTS pages)
  cmake_path(GET page FILENAME name)
  add_test(NAME "docs: ${name}" COMMAND ${doc_pages} page ${page} $<TARGET_FILE_DIR:lodc_command>)
endforeach()

if(LODC_INSTALL AND NOT LODC_SANITIZE)
  foreach(when installed fetched)
    add_test(NAME "tutorial: ${when}"
      COMMAND ${doc_pages} project ${PROJECT_SOURCE_DIR}/docs/adding-an-op.md ${when} ${PROJECT_BINARY_DIR})
    # The cost starts them first, so that the short tests run beside them.
    set_tests_properties("tutorial: ${when}" PROPERTIES LABELS outside COST 1000 ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
  endforeach()
endif()

add_library(lodc_test_plugin MODULE ${here}/plugin.cc)
target_link_libraries(lodc_test_plugin PRIVATE lodc::lodc)
target_compile_options(lodc_test_plugin PRIVATE -O0)
lodc_target_defaults(lodc_test_plugin)

# One test for each unittest class.
file(GLOB scripts CONFIGURE_DEPENDS ${here}/*_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM module)
  file(STRINGS ${script} classes REGEX "^class ")
  list(TRANSFORM classes REPLACE "^class ([A-Za-z0-9]+).*" "${module}.\\1")
  foreach(class IN LISTS classes)
    add_test(NAME ${class} COMMAND ${LODC_PYTHON} -B -m unittest -v ${class} WORKING_DIRECTORY ${here})
    set_tests_properties(${class} PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped=" ENVIRONMENT
      "LODC_PROGRAMS=$<TARGET_FILE_DIR:lodc_command>;LODC_TEST_PLUGIN=$<TARGET_FILE:lodc_test_plugin>")
  endforeach()
endforeach()

# Its whole training run is quick only when optimised.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT LODC_SANITIZE)
  add_test(NAME "seq2seq reverses 99% of new strings" COMMAND seq2seq)
  set_tests_properties("seq2seq reverses 99% of new strings" PROPERTIES
    PASS_REGULAR_EXPRESSION "exact match (99|100)\\." ENVIRONMENT OMP_NUM_THREADS=1)
endif()
