# tensorops_embed(<target> <namespace> <name> <file>) gives the target a std::string_view that holds the file's text,
# with each file that it includes from src/ written out in place. This file is also the script that does so.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(tensorops_embed target namespace name file)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    add_custom_command(OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -Droot=${PROJECT_SOURCE_DIR}/src -Dinput=${CMAKE_CURRENT_SOURCE_DIR}/${file}
              -Doutput=${output} -Dnamespace=${namespace} -Dname=${name} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE} DEPFILE ${output}.d VERBATIM)
    target_sources(${target} PRIVATE ${output})
  endfunction()
  return()
endif()

file(READ ${input} text)
string(REPLACE " " "\\ " used ${input})  # Ninja takes an empty list for a missing one
while(text MATCHES "#include \"([^\"]+)\"")
  set(directive ${CMAKE_MATCH_0})
  set(path ${root}/${CMAKE_MATCH_1})
  file(READ ${path} included)
  string(REPLACE "${directive}" "${included}" text "${text}")
  string(REPLACE " " "\\ " path ${path})
  string(APPEND used " ${path}")
endwhile()
string(REPLACE "#pragma once" "" text "${text}")
file(WRITE ${output} "#include <string_view>\nnamespace ${namespace} {\nusing namespace std::literals;\n"
  "extern const std::string_view ${name} = R\"embedded(${text})embedded\"sv;\n}\n")
string(REPLACE " " "\\ " target ${output})
file(WRITE ${output}.d "${target}: ${used}\n")
