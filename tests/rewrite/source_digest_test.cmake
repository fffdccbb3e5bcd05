# Checks that the digest in the cache key covers every source of the rewriter. It edits a copy of them, in COPY.
cmake_minimum_required(VERSION 3.22)
include(${ROOT}/rewrite/source_digest.cmake)

file(REMOVE_RECURSE ${COPY})
file(COPY ${ROOT}/machine_code ${ROOT}/ptx ${ROOT}/rewrite ${ROOT}/slicing DESTINATION ${COPY})
longhaul_source_digest(digest ${COPY})
file(READ ${GENERATED} generated)
if(NOT generated MATCHES ${digest})
  message(FATAL_ERROR "${GENERATED} does not hold the digest of the present sources, ${digest}")
endif()

# Every file counts as a source, whatever its suffix, except for build scripts and an editor's hidden or backup files.
file(GLOB_RECURSE sources RELATIVE ${COPY} ${COPY}/*)
list(FILTER sources EXCLUDE REGEX "CMakeLists\\.txt$|\\.cmake$|/\\.|~$")
foreach(source IN LISTS sources ITEMS rewrite/new_folder/deeper/new_pass.cpp)
  set(before ${digest})
  file(APPEND ${COPY}/${source} "// An edit.\n")
  longhaul_source_digest(digest ${COPY})
  if(digest STREQUAL before)
    message(SEND_ERROR "An edit to src/${source} leaves the digest the same; add it in source_digest.cmake")
  endif()
endforeach()
file(REMOVE_RECURSE ${COPY})
