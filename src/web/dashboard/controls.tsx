// The pieces that take input.
import type { ComponentChildren, RefObject, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "./load.js";
import { Problem } from "./parts.js";

interface SearchProps {
  label: string;
  field: RefObject<HTMLInputElement | null>;
  value: string;
  onChange: (value: string) => void;
  /** The key that brings the focus here. */
  shortcut?: string;
}

export function SearchField({ label, field, value, onChange, shortcut }: SearchProps): VNode {
  useLayoutEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (!shortcut || event.key !== shortcut || (event.target as Element).closest("input, dialog")) return;
      event.preventDefault();
      field.current?.focus();
    };
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
  return (
    <input
      ref={field}
      type="search"
      aria-label={label}
      aria-keyshortcuts={shortcut}
      placeholder={label}
      spellcheck={false}
      autocapitalize="off"
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

interface ChoiceProps {
  label: string;
  /** Each value's label. */
  options: Readonly<Record<string, string>>;
  value: string;
  onChange: (value: string) => void;
}

export function Choice({ label, options, value, onChange }: ChoiceProps): VNode {
  const name = useId();
  return (
    <div class="choice" role="radiogroup" aria-label={label}>
      {Object.entries(options).map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option)} />
          {text}
        </label>
      ))}
    </div>
  );
}

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** Open for as long as it is drawn. */
export function Dialog({ title, onClose, children }: DialogProps): VNode {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing it gives the focus back to the button that opened it.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

interface ConfirmProps extends DialogProps {
  /** The label of the button that does it. */
  verb: string;
  danger?: boolean;
  disabled?: boolean;
  onConfirm: () => Promise<unknown>;
}

/** Cancel comes first, so that a stray Enter destroys nothing. */
export function Confirm({ title, verb, danger, disabled, onConfirm, onClose, children }: ConfirmProps): VNode {
  const action = useAction();
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        class="stack"
        onSubmit={(event) => {
          event.preventDefault();
          action.run(() => onConfirm().then(onClose));
        }}
      >
        {children}
        <Problem error={action.error} />
        <div class="actions">
          <button type="button" autoFocus={danger} onClick={onClose}>
            Cancel
          </button>
          <button class={danger ? "danger" : "primary"} disabled={disabled} aria-disabled={action.busy}>
            {verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
