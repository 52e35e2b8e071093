// What the browser keeps for the page. It may refuse, above all to a saved file: a value then lasts until a reload.

function shelf(name) {
  return {
    get(key) {
      try {
        return window[name].getItem(`loopx.${key}`);
      } catch {
        return null;
      }
    },
    set(key, value) {
      try {
        window[name].setItem(`loopx.${key}`, value);
      } catch {
        // see above
      }
    },
  };
}

export const forTab = shelf("sessionStorage");
export const forBrowser = shelf("localStorage");
