/** An agent for the test to kill. Its model says what the argument says, and it prints JSON lines. */

import { stepCountIs, streamText } from "ai";
import { Remit } from "remit";
import { governed } from "remit/ai";
import { scripted } from "./scripted.js";

const say = (line: unknown) => console.log(JSON.stringify(line));

const run = await new Remit().task("ticket");
const agent = await governed(run, scripted(...JSON.parse(process.argv[2]!)), { onPending: say });
const result = streamText({ ...agent, prompt: "Refund them.", stopWhen: stepCountIs(9) });
const told = (await result.steps).flatMap((step) => step.toolResults.map((it) => it.output));
const text = await result.text;
say({ told, text, spent: run.spent, passed: (await run.complete(text)).passed });
