# Cached kernels must not outlive the code that made them, so a digest of that code is part of their key.
# The build includes this file, and also runs it: cmake -DROOT=src -DOUTPUT=file.cpp -P source_digest.cmake

# Lists the sources under ROOT that decide what a companion or a gated copy is. Further arguments go to file(GLOB_RECURSE).
function(longhaul_digested_sources variable root)
  set(patterns "")
  foreach(folder IN ITEMS machine_code ptx rewrite slicing)
    list(APPEND patterns ${root}/${folder}/*.cpp ${root}/${folder}/*.h)
  endforeach()
  file(GLOB_RECURSE sources ${ARGN} ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

function(longhaul_source_digest variable root)
  longhaul_digested_sources(sources ${root})
  set(hashes "")
  foreach(source IN LISTS sources)
    file(SHA256 ${source} hash)
    string(APPEND hashes ${hash})
  endforeach()
  string(SHA256 digest ${hashes})
  set(${variable} ${digest} PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  longhaul_source_digest(digest ${ROOT})
  file(WRITE ${OUTPUT} "#include \"rewrite/source_digest.h\"
std::string_view longhaul::rewrite::source_digest() { return \"${digest}\"; }
")
endif()
