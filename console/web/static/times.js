// The server writes times in UTC. A button turns them to the browser's zone, which is remembered.

const button = document.getElementById("zone");

function show() {
  const isLocal = localStorage.getItem("zone") === "local";
  const timeZone = isLocal ? undefined : "UTC";
  for (const time of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    // Swedish is the locale that writes 2026-03-01 14:00:00.
    const [date, clock] = moment.toLocaleString("sv", { timeZone }).split(" ");
    const zone = moment.toLocaleString("en", { timeZone, timeZoneName: "short" }).split(" ").at(-1);
    time.title = `${date} ${clock} ${zone}`;
    if (time.dataset.form === "clock") time.textContent = clock;
    if (time.dataset.form === "whole") time.textContent = `${date} ${clock.slice(0, 5)} ${zone}`;
  }
  button.textContent = isLocal ? "Local times" : "UTC times";
  button.hidden = false;
}

button.addEventListener("click", () => {
  localStorage.setItem("zone", localStorage.getItem("zone") === "local" ? "utc" : "local");
  show();
});
addEventListener("redrawn", show);
show();
