# Finds cuda.h and nvrtc.h: in NVIDIA's wheels if Python has them, otherwise in an installed toolkit.
find_package(Python 3.11 COMPONENTS Interpreter QUIET)
set(wheel_folders "")
if(Python_Interpreter_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';')"
    OUTPUT_VARIABLE wheel_folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

function(tilewright_find_header variable header wheel)
  find_path(found ${header} NO_CACHE
    HINTS ${wheel_folders} ENV CUDA_HOME ENV CUDA_PATH
    PATHS /usr/local/cuda
    PATH_SUFFIXES cu13/include include)
  if(NOT found)
    message(FATAL_ERROR "${header} was not found: run `pip install ${wheel}`, or set CUDA_HOME")
  endif()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

tilewright_find_header(TILEWRIGHT_CUDA_INCLUDE cuda.h nvidia-cuda-runtime)
tilewright_find_header(TILEWRIGHT_NVRTC_INCLUDE nvrtc.h nvidia-cuda-nvrtc)
