"""A form for the `computer` tool to fill in."""

import json
import tkinter as tk
from pathlib import Path

window = tk.Tk()
window.geometry("500x300+0+0")
window.option_add("*Font", "{DejaVu Sans} 14")
fields = {}
for row, name in enumerate(["Customer", "Town"]):
    tk.Label(window, text=name).place(x=20, y=30 + 70 * row)
    fields[name] = tk.Entry(window)
    fields[name].place(x=200, y=30 + 70 * row, width=260)


def save() -> None:
    Path("saved.json").write_text(json.dumps({name: field.get() for name, field in fields.items()}))


tk.Button(window, text="Save order", command=save).place(x=200, y=200)
window.update()
window.focus_force()
Path("ready").touch()
window.mainloop()
