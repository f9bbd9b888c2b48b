#!/usr/bin/env bash
# Tunes a model on a server with only grpcurl and jq, and writes FOLDER/CLASS/model.{so,h}.
# The model must be one file, with no side files and no unbound sizes.
# Usage: fleet_job.sh MODEL.onnx FOLDER HOST:PORT [GRPCURL FLAG...]
set -euo pipefail

if [ $# -lt 3 ]; then
  echo "usage: fleet_job.sh MODEL.onnx FOLDER HOST:PORT [GRPCURL FLAG...]" >&2
  exit 2
fi
model=$1 folder=$2 server=$3
flags=("${@:4}")
[ ${#flags[@]} -gt 0 ] || flags=(-plaintext)

# Requests come from standard input. The server's reflection supplies their types.
call() { grpcurl "${flags[@]}" -d @ "$server" "hone.v1.Fleet/$1"; }

# shellcheck disable=SC2016 # split runs the filter, once for each chunk.
hash=$(split -b 1M --filter 'echo "{\"data\": \"$(base64 -w0)\"}"' "$model" |
  call UploadFile | jq -r .sha256)

id=$(jq -n --arg hash "$hash" --arg name "${model##*/}" --argjson budget "${BUDGET_SECONDS:-20}" \
  '{spec: {model: {sha256: $hash, name: $name}, budget_seconds: $budget}}' |
  call SubmitJob | jq -r .id)

# Some versions of grpcurl print fields in camel case, and others as the proto names them.
jq -n --arg id "$id" '{id: $id}' | call WatchJob |
  jq -r --unbuffered '"job \(.id): \(.state) \(.waitingFor // .waiting_for // "")"' |
  awk '!seen[$0]++ { print; fflush() }'

job=$(jq -n --arg id "$id" '{id: $id}' | call GetJob)
if [ "$(jq -r .state <<<"$job")" != STATE_SUCCEEDED ]; then
  jq -r '.error.message // .state' <<<"$job" >&2
  exit 1
fi

download() {
  jq -n --arg id "$id" --arg class "$1" --argjson header "$2" \
    '{id: $id, device_class: $class, header: $header}' |
    call DownloadResult | jq -r .data | base64 -d
}
for class in $(jq -r '.runs[] | .deviceClass // .device_class' <<<"$job"); do
  mkdir -p "$folder/$class"
  download "$class" false >"$folder/$class/model.so"
  download "$class" true >"$folder/$class/model.h"
  echo "Wrote $folder/$class/model.so"
done
