add_library(fuzz_mutator OBJECT ${PROJECT_SOURCE_DIR}/tests/parsers/harnesses/mutate.cpp)
target_compile_options(fuzz_mutator PRIVATE -fno-sanitize=all)

# tilewright_parser_fuzzer(NAME PATTERN...) builds fuzz_NAME from tests/parsers/harnesses/NAME.cpp and the files in
# src that match. Instrumented code compiles slowly, so each takes only its parser.
function(tilewright_parser_fuzzer name)
  set(folder ${PROJECT_SOURCE_DIR}/tests/parsers/harnesses)
  set(sources "")
  foreach(pattern ${ARGN})
    file(GLOB found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${pattern}.cpp)
    list(APPEND sources ${found})
  endforeach()
  add_executable(fuzz_${name} ${folder}/${name}.cpp ${folder}/entry.cpp ${sources})
  tilewright_compile_as_one(fuzz_${name} 1)
  target_link_libraries(fuzz_${name} PRIVATE tw_ir fuzz_mutator)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

tilewright_parser_fuzzer(ttir triton/*)
tilewright_parser_fuzzer(ir)
tilewright_parser_fuzzer(bytecode tileir/decode tileir/function tileir/layout tileir/lift* tileir/reorder tileir/tiles)
tilewright_parser_fuzzer(cubin runtime/cubin)
tilewright_parser_fuzzer(julia julia/*)
