import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { signIn, signInProblem } from "./api.js";
import { useAction } from "./load.js";
import { Problem } from "./parts.js";
import { navigate } from "./router.js";

/** Takes the printed link's token out of the address bar. A link that no longer works leaves a signed-in tab as it is. */
export async function signInFromLink(): Promise<void> {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!linked) return;
  navigate(location.pathname + location.search, "replaceState");
  await signIn(linked);
}

export function SignIn(): VNode {
  const [text, setText] = useState("");
  const action = useAction();
  return (
    <main class="page">
      <form
        class="sign-in stack"
        onSubmit={(event) => {
          event.preventDefault();
          action.run(() => signIn(text.trim().replace(/^.*#token=/, "")));
        }}
      >
        <h1>Sign in</h1>
        <p class="muted">
          Open the last link that <code>msbsnap serve</code> printed, or enter the value of <code>MSBSNAP_TOKEN</code>.
        </p>
        <Problem error={signInProblem.use()} />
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
        <button class="primary" aria-disabled={action.busy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
