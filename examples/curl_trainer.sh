#!/usr/bin/env bash
# A trainer made of curl, jq and recordio. It prints its share of the current pass.
#   usage: curl_trainer.sh URL
set -euo pipefail
url=$1
finished=''
while true; do
  reply=$(curl -sS --fail-with-body -d "{\"wait_ms\":10000,\"finished\":[$finished]}" "$url/v1/GetTask")
  finished=''
  case $(jq -r .state <<<"$reply") in
    ok)
      jq '.tasks[0]' <<<"$reply" | recordio cat --task -
      finished=$(jq '.tasks[0].lease' <<<"$reply")
      ;;
    wait) ;;
    *) exit 0 ;;
  esac
done
