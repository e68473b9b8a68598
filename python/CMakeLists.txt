# Puts the package together in build/python/lodc, from where the tests import it and the wheel is installed.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/lodc)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cc)
lodc_join_sources(sources)
nanobind_add_module(lodc_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources} ${PROJECT_SOURCE_DIR}/tools/op_reference.cc)
set_target_properties(lodc_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
target_include_directories(lodc_python PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_compile_definitions(lodc_python PRIVATE LODC_VERSION="${PROJECT_VERSION}")
target_link_libraries(lodc_python PRIVATE lodc::lodc Python::NumPy)
target_compile_options(lodc_python PRIVATE $<$<CONFIG:Release>:-O2>)
lodc_target_defaults(lodc_python)

file(GLOB modules CONFIGURE_DEPENDS lodc/*.py lodc/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

# pip gives an isolated build its packages through PYTHONPATH, so that is kept.
add_custom_command(OUTPUT ${package}/ops.pyi DEPENDS lodc_python lodc ${modules} binding/write_stubs.py
  COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}
    ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/binding/write_stubs.py ${package} VERBATIM)
add_custom_target(lodc_python_package ALL DEPENDS ${package}/ops.pyi lodc_command)

# A module of its own, so that the rest of the package loads where MPI is missing.
if(TARGET lodc_mpi)
  nanobind_add_module(lodc_python_mpi NB_SUPPRESS_WARNINGS mpi_binding/module.cc)
  set_target_properties(lodc_python_mpi PROPERTIES
    OUTPUT_NAME _mpi LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
  target_link_libraries(lodc_python_mpi PRIVATE lodc::mpi)
  lodc_target_defaults(lodc_python_mpi)
  add_dependencies(lodc_python_package lodc_python_mpi)
endif()

if(SKBUILD)
  # A wheel cannot hold links, so the library has just the name by which a plugin asks for it.
  get_target_property(soversion lodc SOVERSION)
  set_property(TARGET lodc PROPERTY VERSION ${soversion})
  set_property(TARGET lodc_command PROPERTY INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS lodc_python DESTINATION lodc)
  install(TARGETS lodc LIBRARY DESTINATION lodc/lib NAMELINK_SKIP)
  install(TARGETS lodc_command DESTINATION lodc/bin)
  install(FILES ${package}/ops.pyi DESTINATION lodc)
  install(DIRECTORY ${package}/_core DESTINATION lodc)
  if(TARGET lodc_mpi)
    set_property(TARGET lodc_mpi PROPERTY VERSION ${soversion})
    install(TARGETS lodc_python_mpi DESTINATION lodc)
    install(TARGETS lodc_mpi LIBRARY DESTINATION lodc/lib NAMELINK_SKIP)
  endif()
endif()
