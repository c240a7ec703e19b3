#!/usr/bin/env bash
# The GitHub Action. Its inputs come as the INPUT_ variables that action.yml sets, and are never evaluated.
set -euo pipefail

refuse() {
  echo "::error title=firn::$1"
  exit 2
}

lower() { printf %s "$1" | tr '[:upper:]' '[:lower:]'; }

flag() { [[ -z $2 ]] || args+=("$1=$2"); }

# Adds each line of $2 that is not blank, behind the prefix $1.
each_line() {
  local line
  while IFS= read -r line; do
    [[ $line != *[![:space:]]* ]] || args+=("$1${line%$'\r'}")
  done <<<"$2"
}

# An input that is not given leaves the workflow's own variable as it is.
variable() { [[ -z $2 ]] || export "$1=$2"; }

path=$INPUT_PATH
[[ $path != -* ]] || path=./$path
case $(lower "$INPUT_COMMAND") in
  archive)
    [[ -n $path ]] || refuse 'Give "path", the folder to archive.'
    args=(archive "$path")
    flag --tier "$INPUT_TIER"
    each_line --exclude= "$INPUT_EXCLUDE"
    ;;
  restore)
    [[ -n $path ]] || refuse 'Give "path", the folder to restore into.'
    args=(restore "$path")
    flag --snapshot "$INPUT_SNAPSHOT"
    ;;
  check) args=(check) ;;
  *) refuse '"command" must be archive, restore or check.' ;;
esac
flag --name "$INPUT_NAME"
each_line --tag= "$INPUT_TAG"
[[ -z $INPUT_CLIENT_ID$INPUT_ROLE_ARN ]] || args+=(--auth=github-oidc)
each_line '' "$INPUT_ARGS"

releases=$INPUT_RELEASE_URL
if [[ -z $releases ]]; then
  [[ -n $ACTION_REPOSITORY ]] || refuse 'Give "release-url": a local copy of the action does not know its releases.'
  releases=$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases
fi
# Pinning the action pins the binary too.
version=${INPUT_VERSION:-$(sed -n 's/^  "version": "\(.*\)".*/\1/p' "$GITHUB_ACTION_PATH/deno.json")}
bin=$RUNNER_TEMP/firn-bin
if [[ $("$bin/firn" --version 2>/dev/null || true) != "${version#v}" ]]; then
  PATH=$PATH:$bin sh "$GITHUB_ACTION_PATH/scripts/install.sh" --from "$releases" --version "$version" --dir "$bin" ||
    { echo '::error title=firn::Cannot install firn. The lines above say why.' && exit 1; }
fi
printf '%s\n' "$bin" >>"$GITHUB_PATH"

variable FIRN_REPO "$INPUT_REPO"
# A fresh runner cannot tell a mistyped location from a new one.
variable FIRN_CREATE "${INPUT_CREATE:-${FIRN_CREATE:-false}}"
variable FIRN_PASSPHRASE "$INPUT_PASSPHRASE"
variable AZURE_CLIENT_ID "$INPUT_CLIENT_ID"
variable AZURE_TENANT_ID "$INPUT_TENANT_ID"
variable AZURE_STORAGE_CONNECTION_STRING "$INPUT_CONNECTION_STRING"
variable AZURE_STORAGE_KEY "$INPUT_ACCOUNT_KEY"
variable AZURE_STORAGE_SAS_TOKEN "$INPUT_SAS_TOKEN"
variable AWS_ROLE_ARN "$INPUT_ROLE_ARN"
# On Windows, bash would rewrite any pattern or secret that starts with a slash as a path.
export MSYS2_ARG_CONV_EXCL='*' MSYS2_ENV_CONV_EXCL='FIRN_;AZURE_;AWS_'
FIRN_ACTION_OUTPUT=$GITHUB_OUTPUT exec "$bin/firn" "${args[@]}"
