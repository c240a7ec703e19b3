import { EXIT } from "../../api/outcome.ts";
import { compareVersions } from "../../base/version.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { updateProgram, type UpdateResult } from "../../unattended/update/update.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runLocalJob } from "../job.ts";

function updateLine(result: UpdateResult): string {
  const { installed, release } = result;
  if (result.status === "updated") return `Replaced firn ${installed} with ${release} in ${result.path}.`;
  if (result.status === "available") return `firn ${release} is out. "firn update" installs it.`;
  return compareVersions(release, installed) === 0
    ? `firn ${installed} is installed already.`
    : `firn ${installed} is newer than the latest release, ${release}. Nothing was changed.`;
}

async function update(session: Session, flags: SettingsOf<"update">): Promise<number> {
  const result = await runLocalJob(
    session,
    (context, caller) => updateProgram(context, caller, { ...flags, entry: session.entry }),
  );
  const { status, installed, release } = result;
  session.output.summary({ status, installed, release }, [updateLine(result)]);
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Download the latest release, verify its checksum, try it, and put it in this program's place. " +
        "If any step fails, this program stays as it is.",
    );
  addFlags(command, "update");
  setAction<SettingsOf<"update">>(
    command,
    session,
    ["firn update", "firn update --check"],
    (flags) => update(session, flags),
  );
};
