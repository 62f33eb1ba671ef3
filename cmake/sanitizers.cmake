# Any report ends the program.
if(TILEWRIGHT_SANITIZE OR TILEWRIGHT_FUZZ)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TILEWRIGHT_FUZZ)
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link)
endif()
