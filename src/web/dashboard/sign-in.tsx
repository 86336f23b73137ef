import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Problem } from "./parts.js";
import { setToken, wasRefused } from "./token.js";

const REFUSED = { message: "The server refused that token. Unless MSBSNAP_TOKEN is set, each start makes a new one." };

export function SignIn(): VNode {
  const [text, setText] = useState("");
  return (
    <main class="page">
      <form
        class="sign-in stack"
        onSubmit={(event) => {
          event.preventDefault();
          setToken(text.trim().replace(/^.*#token=/, ""));
        }}
      >
        <h1>Sign in</h1>
        <p class="muted">
          Open the link that <code>msbsnap serve</code> printed, or enter the value of <code>MSBSNAP_TOKEN</code>.
        </p>
        <Problem error={wasRefused ? REFUSED : null} />
        <label>
          Token
          <input
            type="password"
            required
            autoFocus
            value={text}
            onInput={(event) => setText(event.currentTarget.value)}
          />
        </label>
        <button class="primary">Sign in</button>
      </form>
    </main>
  );
}
