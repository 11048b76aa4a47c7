set(never_joined
    "\\.simd\\.cpp$" # tuned to what the compiler inlines, which depends on a file's size
    "io/.*_writer\\.cpp$" # in a large file, GCC 12 reports overruns that are not there, where these print numbers
    "cli/command\\.cpp$") # CLI11 is slow to compile, and one core would end the build alone
list(JOIN never_joined "|" never_joined)

# The sources under a folder, less the CUDA ones in a build without CUDA.
#
# Alone, a file spends most of its time on the same headers and templates as its neighbours. So INDWELL_UNITY joins
# each part's files of one kind: src/llm/**/*.cu become unity/src/llm/all.cu in the build folder. Joined files cannot
# give two things one name, even in anonymous namespaces.
function(indwell_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.cpp ${folder}/*.cu)
  if(NOT INDWELL_CUDA)
    list(FILTER sources EXCLUDE REGEX "/cuda/|\\.cu$")
  endif()
  set(alone "")
  set(units "")
  foreach(source IN LISTS sources)
    if(NOT INDWELL_UNITY OR source MATCHES "${never_joined}")
      list(APPEND alone ${source})
      continue()
    endif()
    string(REGEX MATCH "^[^/]+(/learn)?/[^/]+" part ${source})
    string(REGEX MATCH "(_test)?\\.(cpp|cu)$" kind ${source})
    set(unit ${PROJECT_BINARY_DIR}/unity/${part}/all${kind})
    list(APPEND units ${unit})
    # A relative path lets two checkouts share a compiler cache.
    file(RELATIVE_PATH path ${PROJECT_BINARY_DIR}/unity/${part} ${PROJECT_SOURCE_DIR}/${source})
    string(APPEND text_${unit} "#include \"${path}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    file(CONFIGURE OUTPUT ${unit} CONTENT "${text_${unit}}" @ONLY)
  endforeach()
  set(${result} ${units} ${alone} PARENT_SCOPE)
endfunction()
