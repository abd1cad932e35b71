import { MockLanguageModelV3 } from "ai/test";

type Said = string | [tool: string, args: object][];

/** A model that gives these replies in turn, always with one and the same call id. */
export function scripted(...replies: Said[]) {
  return new MockLanguageModelV3({
    doGenerate: async () => {
      const said = replies.shift();
      if (said === undefined) throw new Error("The model was asked once too often.");
      const isText = typeof said === "string";
      return {
        content: isText
          ? [{ type: "text", text: said }]
          : said.map(([toolName, args]) => {
              return { type: "tool-call", toolCallId: "c", toolName, input: JSON.stringify(args) };
            }),
        finishReason: { unified: isText ? "stop" : "tool-calls", raw: undefined },
        usage: {
          inputTokens: { total: 10, noCache: 10, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 5, text: 5, reasoning: 0 },
        },
        warnings: [],
      };
    },
  });
}
