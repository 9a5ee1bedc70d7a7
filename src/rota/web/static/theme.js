// Runs before the page is drawn, so that a chosen theme never flashes the other.
"use strict";
{
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
    root.dataset.theme = other === usual ? "" : other;
    localStorage.setItem("theme", root.dataset.theme);
  });
}
