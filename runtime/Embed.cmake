# cmake -DOUTPUT=file.cc -DFILES=a,b -P Embed.cmake defines the function in embedded.h.
string(REPLACE "," ";" FILES "${FILES}")
set(cases "")
foreach(name IN LISTS FILES)
  file(READ ${name} hex HEX)
  file(SIZE ${name} size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND cases "  if (name == \"${name}\") return {\"${escaped}\", ${size}};\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"runtime/embedded.h\"
std::string_view hone::EmbeddedRuntimeFile(std::string_view name) {
${cases}  return {};
}
")
