// The token that admits this browser.

export const authorization = () => ({ Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` });
