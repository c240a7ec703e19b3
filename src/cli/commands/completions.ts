import { Argument } from "commander";
import { EXIT } from "../../api/outcome.ts";
import { utf8 } from "../../base/buffers.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { modelCommands, SCRIPTS } from "./completions_scripts.ts";

async function completions(session: Session, shell: string): Promise<number> {
  const { output } = session;
  const script = SCRIPTS[shell](modelCommands(await session.wholeProgram()));
  if (output.flags.json) output.summary({ shell, script }, []);
  else output.bytes(utf8(script));
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description("Print a script that completes firn's commands and flags in a shell.")
    .addArgument(new Argument("<shell>", "the shell to print it for").choices(Object.keys(SCRIPTS)));
  addFlags(command, "completions");
  setAction(command, session, [
    "# In ~/.bashrc",
    'eval "$(firn completions bash)"',
    "# In ~/.zshrc, after compinit",
    'eval "$(firn completions zsh)"',
    "# Once",
    "firn completions fish > ~/.config/fish/completions/firn.fish",
  ], (_flags, [shell]) => completions(session, shell));
};
