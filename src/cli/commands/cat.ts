import { EXIT } from "../../api/outcome.ts";
import { formatTime, printablePath } from "../../base/text.ts";
import { readFile } from "../../browse/read_content.ts";
import { type StreamFlags, withPath } from "../access/stream_path.ts";
import { type Define, setAction } from "../define.ts";
import { addFlags } from "../flags.ts";
import type { Session } from "../session.ts";
import { changingWarning } from "../terminal/entries.ts";
import { writeStream } from "../terminal/write_stream.ts";

function cat(session: Session, flags: StreamFlags, path: string): Promise<number> {
  return withPath(session, flags, ["cat", path], async (repository, retrieval, file) => {
    const stream = await readFile(repository, retrieval, file, session.signal);
    if (file.unreadableSince) {
      session.output.warn(
        `${printablePath(file.path)} has been unreadable since ${formatTime(file.unreadableSince)}. ` +
          "This is its content from before.",
      );
    }
    if (file.entry.changingSince) session.output.warn(changingWarning(printablePath(file.path)));
    await writeStream(session, stream);
    return EXIT.ok;
  });
}

export const define: Define = (command, session) => {
  command.description("Write one file of a snapshot to stdout.").argument(
    "<path>",
    "a file in the snapshot",
  );
  addFlags(command, "cat");
  setAction<StreamFlags>(command, session, [
    "firn cat notes/todo.txt --snapshot latest~3",
    "firn cat shop.sql --name db | psql shop",
  ], (flags, [path]) => cat(session, flags, path));
};
