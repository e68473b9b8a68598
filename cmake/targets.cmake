# Warnings and sanitizers, for each of the project's own targets.
function(lodc_target_defaults target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${LODC_WARNINGS_AS_ERRORS}>:-Werror>
    # It takes a joined source for a header.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(LODC_SANITIZE)
    set(flags -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  elseif(LODC_SANITIZE_THREADS)
    # GCC warns that it cannot see fences, which can only add false reports.
    set(flags -fsanitize=thread $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  else()
    return()
  endif()
  target_compile_options(${target} PRIVATE ${flags} -fno-omit-frame-pointer)
  target_link_options(${target} PRIVATE ${flags})
endfunction()

# Replaces the sources of each folder by one file that includes them, since most of a file's time goes on its headers.
# Highway's files include themselves, and stay apart.
function(lodc_join_sources list)
  if(NOT LODC_JOIN_SOURCES)
    return()
  endif()
  foreach(source IN LISTS ${list})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    if(folder STREQUAL operators/kernels)
      list(APPEND apart ${source})
    else()
      list(APPEND folders ${folder})
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(APPEND includes_${folder} "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    set(joined ${PROJECT_BINARY_DIR}/joined/${folder}/all.cc)
    file(CONFIGURE OUTPUT ${joined} CONTENT "${includes_${folder}}" @ONLY)
    set_property(SOURCE ${joined} PROPERTY INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR})
    list(APPEND apart ${joined})
  endforeach()
  set(${list} ${apart} PARENT_SCOPE)
endfunction()

function(lodc_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE lodc::lodc)
  lodc_target_defaults(${name})
endfunction()

# The report's page, with its style and script, as a string in a header.
function(lodc_embed_report_page header)
  foreach(kind html css js)
    set(path ${PROJECT_SOURCE_DIR}/formats/report/page.${kind})
    file(READ ${path} page_${kind})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  string(CONFIGURE "${page_html}" page @ONLY)
  file(CONFIGURE OUTPUT ${header} @ONLY CONTENT
    "#include <string_view>\nconstexpr std::string_view report_page = R\"page(@page@)page\";\n")
endfunction()

# The headers that travel with exported models, as strings in a source of the library.
function(lodc_embed_headers source)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    formats/export/device/*.h operators/kernels/*.h operators/portable/*.h)
  list(FILTER headers EXCLUDE REGEX "-inl\\.h$")
  list(APPEND headers framework/base/arithmetic.h framework/base/random_bits.h framework/tensor/offsets.h
    framework/types/element.h)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake)
  add_custom_command(OUTPUT ${source} DEPENDS ${headers} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${source} "-DHEADERS=${headers}" -P ${script})
  target_sources(lodc PRIVATE ${source})
endfunction()

function(lodc_configure_library)
  # The layers sit at the top of the repository, and links give them their <lodc/...> paths.
  set(include_dir ${PROJECT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${include_dir}/lodc)
  foreach(entry IN LISTS LODC_LAYERS ITEMS lodc.h)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${include_dir}/lodc/${entry} SYMBOLIC)
  endforeach()
  target_include_directories(lodc PUBLIC
    $<BUILD_INTERFACE:${include_dir}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

  set(generated ${PROJECT_BINARY_DIR}/generated)
  set(proto_dir ${PROJECT_SOURCE_DIR}/formats/paddle)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(OUTPUT ${generated}/program.pb.cc ${generated}/program.pb.h DEPENDS ${proto_dir}/program.proto
    COMMAND protobuf::protoc --cpp_out=${generated} -I${proto_dir} program.proto VERBATIM)
  add_custom_target(lodc_generated DEPENDS ${generated}/program.pb.h)
  add_dependencies(lodc lodc_generated)
  target_sources(lodc PRIVATE ${generated}/program.pb.cc)
  lodc_embed_report_page(${generated}/report_page.h)
  lodc_embed_headers(${generated}/embedded_headers.cc)
  target_include_directories(lodc SYSTEM PRIVATE ${generated})

  target_compile_features(lodc PUBLIC cxx_std_23)
  target_link_libraries(lodc PUBLIC fmt::fmt PRIVATE
    Boost::headers hwy::hwy lodc_deps::zip nlohmann_json::nlohmann_json protobuf::libprotobuf-lite Threads::Threads
    ZLIB::ZLIB ${CMAKE_DL_LIBS})
  set_target_properties(lodc PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} VISIBILITY_INLINES_HIDDEN ON)
  lodc_target_defaults(lodc)
  # A parent project that names no build type should still get fast kernels.
  target_compile_options(lodc PRIVATE -fno-semantic-interposition -fno-math-errno $<$<CONFIG:>:-O2>)
  # Only loops over tensors gain from -O3; elsewhere it adds a third to the build time.
  get_target_property(cold lodc SOURCES)
  list(FILTER cold EXCLUDE REGEX "/operators/kernels/")
  set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  # These work on a program's ops, once.
  set(translators ${cold})
  list(FILTER translators INCLUDE REGEX "/formats/(paddle|export)/")
  set_source_files_properties(${translators} PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:-O1> SKIP_PRECOMPILE_HEADERS ON)
  # Highway does not compile without optimisation under GCC.
  file(GLOB vector_sources CONFIGURE_DEPENDS operators/kernels/vector_*.cc)
  set_source_files_properties(${vector_sources} PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Debug>:-O1> SKIP_PRECOMPILE_HEADERS ON
    # Scalable vectors cannot be array elements, and the oldest x86 set is not worth its build time.
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
  # Prefetches for writing. An x86-64 processor without the instruction skips it.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(lodc PRIVATE -mprfchw)
  endif()
  # Without this, GCC will not vectorise a conversion to integers that saturates.
  set_property(SOURCE operators/kernels/vector_conversion.cc APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)
  if(LODC_SANITIZE)
    # The tests, or the fuzzers, spend their time in these layers. Optimising the others would triple the build time.
    set(hot framework|passes)
    if(LODC_FUZZ)
      target_compile_options(lodc PRIVATE -fsanitize=fuzzer-no-link)
      set(hot formats|framework|generated)
    endif()
    list(FILTER cold INCLUDE REGEX "/(${hot})/")
    set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
  endif()
  target_precompile_headers(lodc PRIVATE
    <algorithm> <any> <cmath> <deque> <functional> <map> <memory> <optional> <span> <string> <unordered_map> <variant>
    <vector> <fmt/format.h> <fmt/ranges.h>)
endfunction()
