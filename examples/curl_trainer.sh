#!/usr/bin/env bash
# A trainer made of curl, jq and `riomaster cat`. It prints its share of the current pass.
#   usage: curl_trainer.sh URL
set -euo pipefail
url=$1
finished=''
while true; do
  reply=$(curl -sS --fail-with-body -d "{\"wait_ms\":10000,\"finished\":[$finished]}" "$url/v1/GetTask")
  finished=''
  case $(jq -r .state <<<"$reply") in
    ok)
      if jq '.tasks[0]' <<<"$reply" | riomaster cat --task -; then
        finished=$(jq '.tasks[0].lease' <<<"$reply")
      else # Unlike `riomaster read`, this fails the whole task for one damaged chunk.
        jq '.tasks[0] | {lease, reason: "unreadable"}' <<<"$reply" | curl -sS -d @- "$url/v1/TaskFailed" >&2
      fi
      ;;
    wait) ;;
    *) exit "$(jq 'if .failed then 1 else 0 end' <<<"$reply")" ;;
  esac
done
