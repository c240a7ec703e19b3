name: firn backup
description: Archive a folder to Azure Blob Storage or S3, restore it, or check the repository.
branding:
  icon: archive
  color: blue

inputs:
  command:
    description: archive, restore or check.
    default: archive
  path:
    description: The folder to archive, or to restore into.
  repo:
    description: azure://ACCOUNT/CONTAINER[/PREFIX], a container's URL, s3://BUCKET[/PREFIX], or a directory.
  passphrase:
    description: The repository's passphrase. Take it from a secret.
  name:
    description: The backup's name. An archive's default is OWNER/REPOSITORY:PATH.
  tag:
    description: Tags to give the snapshot, or to pick it by. One a line.
  tier:
    description: Where an archive's file content goes. With hot, the next job can fetch it at once.
    default: hot
  exclude:
    description: Patterns that an archive leaves out. One a line.
  create:
    description: With true, an archive creates the repository if the location is empty.
  snapshot:
    description: The snapshot to restore. The default is the latest.
  args:
    description: Further arguments for firn. One a line, taken as they are.
  client-id:
    description: For OIDC, the client id of the Azure identity. The job needs the id-token write permission.
  tenant-id:
    description: For OIDC, the id of the identity's tenant.
  connection-string:
    description: In place of OIDC, the storage account's connection string.
  account-key:
    description: In place of OIDC, the storage account's key.
  sas-token:
    description: In place of OIDC, a SAS token.
  role-arn:
    description: For OIDC with S3, the AWS role to assume. The job needs the id-token write permission.
  version:
    description: The release of firn to run, or latest. The default is the action's own version.
  release-url:
    description: Where firn's releases are. The default is the releases of the action's own repository.

outputs:
  snapshot:
    description: The id of the snapshot that was archived or restored.
    value: ${{ steps.firn.outputs.snapshot }}
  status:
    description: How the command ended, such as created, unchanged, skipped or failed.
    value: ${{ steps.firn.outputs.status }}
  bytes-uploaded:
    description: How many bytes an archive uploaded.
    value: ${{ steps.firn.outputs.bytes-uploaded }}

runs:
  using: composite
  steps:
    - id: firn
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_REPO: ${{ inputs.repo }}
        INPUT_PASSPHRASE: ${{ inputs.passphrase }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_TAG: ${{ inputs.tag }}
        INPUT_TIER: ${{ inputs.tier }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_CREATE: ${{ inputs.create }}
        INPUT_SNAPSHOT: ${{ inputs.snapshot }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_CLIENT_ID: ${{ inputs.client-id }}
        INPUT_TENANT_ID: ${{ inputs.tenant-id }}
        INPUT_CONNECTION_STRING: ${{ inputs.connection-string }}
        INPUT_ACCOUNT_KEY: ${{ inputs.account-key }}
        INPUT_SAS_TOKEN: ${{ inputs.sas-token }}
        INPUT_ROLE_ARN: ${{ inputs.role-arn }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_RELEASE_URL: ${{ inputs.release-url }}
