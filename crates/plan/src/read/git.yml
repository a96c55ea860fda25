# The built-in `git` resource type.
env: [SSH_AUTH_SOCK]
config:
  check: |
    ref=HEAD
    {{ with index .source "branch" }}ref=refs/heads/{{ . }}{{ end }}
    found=$(GIT_TERMINAL_PROMPT=0 git ls-remote -- {{ .source.uri }} "$ref") || exit
    [ -n "$found" ] || { echo "the repository has no $ref" >&2; exit 1; }
    tip=$(printf '%s\n' "$found" | REF=$ref awk '$2 == ENVIRON["REF"] { print $1 }')
    printf '[{"ref": "%s"}]' "$tip"
  in: |
    set -e
    export GIT_TERMINAL_PROMPT=0
    uri={{ .source.uri }}
    # A relative path means what it meant to the check.
    case $uri in /* | *:*) ;; *) uri=$RATCHETFLOW_PIPELINE_DIR/$uri ;; esac
    git init --quiet
    git remote add -- origin "$uri"
    # Not every server hands out a commit by its name, or a shallow history.
    git fetch --quiet --depth 1 -- origin {{ .version.ref }} || git fetch --quiet origin
    git -c advice.detachedHead=false checkout --quiet --detach {{ .version.ref }} --
