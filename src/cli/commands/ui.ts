import { EXIT } from "../../api/outcome.ts";
import type { UiRequest } from "../../ui/machine.ts";
import { serveUi, type UiListening } from "../../ui/server.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runLocalJob } from "../job.ts";

async function ui(session: Session, flags: UiRequest): Promise<number> {
  const { output } = session;
  const show = ({ address }: UiListening): void => {
    output.listing([{ address }], [address]);
    output.flush();
    output.note("Open this address in a browser. Ctrl-C stops firn.");
  };
  await runLocalJob<void, UiListening>(
    session,
    // The page asks its own questions. Nobody watches this terminal.
    (watcher, { env }) => serveUi(watcher, { env, entry: session.entry }, flags),
    show,
  );
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command.description(
    "Serve a web page on which you can watch, browse and restore your backups. It shows the backups of the " +
      "config file, or those in the repository that --repo names.",
  );
  addFlags(command, "ui");
  setAction<UiRequest>(command, session, [
    "firn ui",
    "firn ui --repo /mnt/backup/firn",
    "# On a NAS, as its one service:",
    "firn ui --schedule --listen :3476 --password-file pw --tls-cert cert.pem --tls-key key.pem",
  ], (flags) => ui(session, flags));
};
