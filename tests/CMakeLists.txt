find_package(Catch2 REQUIRED)
include(Catch)

function(lodc_has_numpy result candidate)
  execute_process(COMMAND ${candidate} -c "import numpy" RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
# NumPy gives the expected values of the op cases.
find_program(LODC_PYTHON python3 VALIDATOR lodc_has_numpy REQUIRED)

add_library(lodc_test_support OBJECT support/main.cc support/testing.cc)
target_include_directories(lodc_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lodc_test_support PUBLIC lodc::lodc Catch2::Catch2 nlohmann_json::nlohmann_json hwy::hwy)
target_compile_definitions(lodc_test_support PUBLIC
  LODC_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LODC_PYTHON="${LODC_PYTHON}")
# The time goes in the library, so optimising the tests' own code would only slow the build.
target_compile_options(lodc_test_support PUBLIC -O0)
lodc_target_defaults(lodc_test_support)

# A program of Catch2 tests. All share the precompiled header of the first.
function(lodc_add_tests name)
  lodc_add_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE lodc_test_support)
  if(name STREQUAL lodc_thread_tests)
    target_precompile_headers(${name} PRIVATE support/testing.h)
  else()
    target_precompile_headers(${name} REUSE_FROM lodc_thread_tests)
  endif()
endfunction()

lodc_add_tests(lodc_thread_tests threads/threads_test.cc)
add_test(NAME threads COMMAND lodc_thread_tests)

file(GLOB sources CONFIGURE_DEPENDS formats/*_test.cc framework/*_test.cc models/*_test.cc ops/*_test.cc paddle/*_test.cc passes/*_test.cc)
lodc_join_sources(sources)
lodc_add_tests(lodc_tests ${sources})
catch_discover_tests(lodc_tests)

# One test for each file of op cases.
lodc_add_tests(lodc_op_cases ops/run_cases.cc)
file(GLOB families CONFIGURE_DEPENDS ops/cases/*.py)
foreach(path IN LISTS families)
  cmake_path(GET path STEM family)
  add_test(NAME "op cases: ${family}" COMMAND ${CMAKE_COMMAND} -E env LODC_CASES=${family} $<TARGET_FILE:lodc_op_cases>)
endforeach()

# It replaces malloc, as the sanitizers do.
if(NOT LODC_SANITIZE AND NOT LODC_SANITIZE_THREADS)
  lodc_add_tests(lodc_allocation_tests allocation/warm_step_test.cc)
  catch_discover_tests(lodc_allocation_tests)
endif()

if(LODC_BUILD_PYTHON)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1;LODC_TEST_PLUGIN=$<TARGET_FILE:lodc_test_plugin>")
endif()

include(${CMAKE_CURRENT_SOURCE_DIR}/end_to_end/tests.cmake)
include(${CMAKE_CURRENT_SOURCE_DIR}/export/tests.cmake)
include(${CMAKE_CURRENT_SOURCE_DIR}/random_programs/tests.cmake)
include(${CMAKE_CURRENT_SOURCE_DIR}/fuzz/targets.cmake)
if(TARGET lodc_mpi)
  include(${CMAKE_CURRENT_SOURCE_DIR}/distributed/tests.cmake)
endif()
