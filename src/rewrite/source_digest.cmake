# cmake -DSOURCES=a;b -DOUTPUT=file.cpp -P source_digest.cmake
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 digest ${hashes})
file(WRITE ${OUTPUT} "#include \"rewrite/source_digest.h\"
std::string_view longhaul::rewrite::source_digest() { return \"${digest}\"; }
")
