#!/bin/sh
# A legacy MCP server whose tools misbehave by name. $1 picks a quirk of its start-up.
echo "$$" >>server.pids
echo "a banner that is no JSON"
reply() { printf '{"result":%s,"jsonrpc":"2.0","id":%s}\r\n' "$1" "$id"; }
text() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
filler() { head -c "$1" /dev/zero | tr '\0' x; }
id_of() { printf '%s' "$1" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\),.*/\1/p'; }

case ${1-} in
  broken) echo "cannot read config: token ${API_TOKEN-}" >&2; exit 3 ;;
  stubborn) trap '' TERM; sleep 60 & echo "$!" >>server.pids ;;
esac

while read -r line; do
  id=$(id_of "$line")
  case $line in
    *'"server/discover"'*)
      [ "${1-}" = exits-on-probe ] && exit 1
      printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}\n' "$id" ;;
    *'"initialize"'*)
      reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"tools/list"'*)
      echo listed >>server.log
      tools='{"name":"malformed"}, {"inputSchema":7}'
      for name in env pid noisy huge endless stall crash ask change ${changed-gone}; do
        tools="$tools,{\"name\":\"$name\",\"description\":\"$(filler 1000)\",\"inputSchema\":{\"type\":\"object\"}}"
      done
      reply "{\"tools\":[$tools]}" ;;
    *'"name":"env"'*) text "${API_TOKEN-}|${PRIVATE-unset}|${PRICE-}|${PWD##*/}|${1-}" ;;
    *'"name":"pid"'*) text "$$" ;;
    *'"name":"noisy"'*) filler 1000000 >&2; text quiet ;;
    *'"name":"huge"'*) text "$(filler 9000)" ;;
    *'"name":"endless"'*) while printf xxxxxxxx; do sleep 0.05; done ;;
    *'"name":"stall"'*) echo stalled >>server.log ;;
    *'"name":"crash"'*) echo "out of cheese" >&2; exit 9 ;;
    *'"name":"change"'*)
      changed=
      echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
      text changed ;;
    *'"name":"ask"'*)
      echo '{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Size?","requestedSchema":{"type":"object","properties":{"size":{"type":"integer","default":3}}}}}'
      read -r answer
      reply "{\"structuredContent\":$answer}" ;;
  esac
done
[ "${1-}" = stubborn ] && sleep 60
exit 0
