# `cmake -DROOT=... -DOUTPUT=... -DHEADERS=... -P` this writes the source of `lodc::aot::embedded_header`.

set(text "#include <string_view>\n\nnamespace lodc::aot {\n\nstd::string_view embedded_header(std::string_view header) {\n")
foreach(header IN LISTS HEADERS)
  file(READ ${ROOT}/${header} contents)
  string(APPEND text "  if (header == \"lodc/${header}\") return R\"header(${contents})header\";\n")
endforeach()
file(WRITE ${OUTPUT} "${text}  return {};\n}\n\n}  // namespace lodc::aot\n")
