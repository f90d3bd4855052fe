// The API key: kept for this tab, or on this device if the user says so, and asked for when the server wants one.

const NAME = "cropglass-key";
const dialog = document.querySelector("#key-dialog");
const fields = dialog.querySelector("form").elements;
let answer = null;

export const storedKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

/** Resolve to whether the user gave a key. Requests that are refused together share one question. */
export function askForKey(reason) {
  answer ??= new Promise((resolve) => {
    dialog.querySelector("[data-reason]").textContent = reason;
    dialog.returnValue = "";
    dialog.showModal();
    dialog.onclose = () => {
      const given = dialog.returnValue === "use";
      if (given) keep(fields.key.value.trim(), fields.remember.checked ? localStorage : sessionStorage);
      fields.key.value = "";
      answer = null;
      resolve(given);
    };
  });
  return answer;
}

function keep(key, storage) {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
  if (key) storage.setItem(NAME, key);
}
