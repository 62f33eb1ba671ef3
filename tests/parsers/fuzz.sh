#!/bin/bash
# fuzz.sh FOLDER PARSER [libFuzzer's options]: runs one fuzzer of a build that `make fuzz-parsers` made.
# Its corpus grows in FOLDER/corpus, and any finding is left in FOLDER/findings.
set -euo pipefail
folder=$1 parser=$2
shift 2
src=$(dirname "$0")/../../src

# The words of a language are the short strings in its parser.
case $parser in
  ttir) sources=("$src"/triton/*.cpp) ;;
  ir) sources=("$src"/ir/{ops.def,parse.cpp,type.cpp,verify_op.cpp}) ;;
  julia) sources=("$src"/julia/*.cpp) ;;
  *) sources=("$src"/runtime/cubin.cpp) ;;
esac
mkdir -p "$folder/corpus/$parser" "$folder/findings"
grep -ohP '"([^"\\]|\\.)*"' "${sources[@]}" | tr -d '"' | tr ' ' '\n' | LC_ALL=C grep -xE '[]!-[^-~]{2,32}' | sort -u |
  sed 's/.*/"&"/' >"$folder/$parser.dict"

# Recording who allocated each block would take half of the time. Run a finding by itself to see that.
export ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=32
exec "$folder/fuzz_$parser" "$folder/corpus/$parser" "$folder/seeds/$parser" -dict="$folder/$parser.dict" \
  -artifact_prefix="$folder/findings/$parser-" -max_len=16384 -mutate_depth=3 -entropic_scale_per_exec_time=1 -timeout=60 -print_final_stats=1 "$@"
