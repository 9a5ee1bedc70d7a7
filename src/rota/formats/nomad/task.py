"""One of a group's tasks: its command, variables, files and needs."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from rota.formats import nodes
from rota.formats.launcher import ENTRY_POINT
from rota.formats.nodes import Node
from rota.formats.nomad.stanza import Stanza
from rota.model import text
from rota.model.draft import Setting

_INTERPOLATION = re.compile(r"\$\{([A-Za-z0-9_.-]+)\}")
_ENV_CALL = re.compile(r'(?:\{\{|(?<!\s)\s*+\{\{-) *env +"([\w.-]+)" *(?:\}\}|-\}\}\s*)')
_OF_THE_NODE = re.compile(r"(attr|node|meta)\.")
_MOUNTED = re.compile(r"(?<![\w}./-])/(local|alloc|secrets)\b")
_VOLUME = re.compile(r"([^:,]+:/[^:,]*)((?::[\w,]+)?)")
_CONTAINERS = ("docker", "podman")
_PLAIN = ("raw_exec", "exec", "exec2", "java")
_REFUSED = {
    "Artifacts": "Fetch the files in a prestart task.",
    "Vault": "Pass the secrets with --export.",
    "Secrets": "Pass the secrets with --export.",
    "VolumeMounts": "Use the files by their paths on the machine.",
    "DispatchPayload": "Pass it with --env, or in a file.",
    "CSIPluginConfig": "Leave this task to Nomad.",
    "Schedule": "Remove it.",
}
_REFUSED_CONFIG = {
    **dict.fromkeys(("devices", "volume_driver"), "Use container_flags of a provider."),
    **dict.fromkeys(("privileged", "cap_add", "load"), "Remove it."),
}


class Task:
    def __init__(
        self,
        stanza: Stanza,
        group: Mapping[str, str],
        meta: Mapping[str, str],
        dispatched: Mapping[str, str],
    ) -> None:
        """`group` has the variables that the group's tasks share. All values are templates."""
        self.stanza = stanza
        self.name = stanza.text("Name")
        if not re.fullmatch(r"[^/]{1,128}", self.name) or self.name in (".", "..", "alloc"):
            raise Node(self.name, stanza.origin).unlike("a task's name", 'Give it a "Name".')
        lifecycle = stanza.one("Lifecycle")
        hook = lifecycle.get("Hook")
        self.hook = nodes.choice(hook, ("prestart", "poststart", "poststop")) if hook else "main"
        self.is_sidecar = lifecycle.flag("Sidecar") and self.hook in ("prestart", "poststart")
        self.is_leader = stanza.flag("Leader")
        self.folder = f"${{ROTA_SCRATCH}}/{text.escape(self.name)}"
        self._read_resources(stanza.one("Resources"))
        self.env = dict(group) | {
            "NOMAD_TASK_NAME": text.escape(self.name),
            "NOMAD_TASK_DIR": f"{self.folder}/local",
            "NOMAD_SECRETS_DIR": f"{self.folder}/secrets",
            "NOMAD_CPU_LIMIT": str(self.mhz),
            "NOMAD_MEMORY_LIMIT": str(self.mem_mib),
        }
        own = {key: text.escape(nodes.text(node)) for key, node in stanza.pairs("Meta").items()}
        for key, value in {**meta, **own, **dispatched}.items():
            self.env |= {f"NOMAD_META_{variable(name)}": value for name in (key, key.upper())}
        self.env |= {variable(key): self._fill(node) for key, node in stanza.pairs("Env").items()}
        self.files: list[tuple[str, str, str]] = []
        """The path, mode and content of each."""
        for template in stanza.many("Templates"):
            self._read_template(template)
        self.image: Setting | None = None
        self.work_dir: list[str] = []
        self.binds: list[str] = []
        """For its container, as in `local/data:/data:ro`. Sources start from the task's folder."""
        self.argv = self._read_command(stanza.one("Config"))
        self.grace_s = stanza.seconds("KillTimeout") or None

    def close(self) -> None:
        self.stanza.close(refused=_REFUSED, usual={"KillSignal": "SIGTERM"})

    def _read_resources(self, resources: Stanza) -> None:
        self.mhz = resources.whole("CPU") or 100
        self.cores = resources.whole("Cores")
        self.mem_mib = max(resources.whole("MemoryMB") or 300, resources.whole("MemoryMaxMB"))
        self.devices: Counter[str] = Counter()
        for device in resources.many("Devices"):
            self.devices[device.text("Name")] += device.whole("Count", 1)
            device.close(refused={"Constraints": "Give --gpu-mem or --gpu-type in their place."})
        resources.close(silent=("Networks",))

    def _fill(self, node: Node) -> str:
        """As Nomad does, leave alone a `${name}` that it does not know."""
        pieces = _INTERPOLATION.split(nodes.text(node))
        return "".join(
            self._value(piece, node, f"$${{{piece}}}") if at % 2 else text.escape(piece)
            for at, piece in enumerate(pieces)
        )

    def _value(self, name: str, node: Node, otherwise: str) -> str:
        if name == "attr.kernel.name":
            return "linux"
        if _OF_THE_NODE.match(name):
            cause = f'"{name}" is known only to a node of Nomad\'s.'
            self.stanza.source.refuse(cause, "Let the command find it out.", node.origin)
        return self.env.get(variable(name), otherwise)

    def _read_template(self, template: Stanza) -> None:
        written, target = template.get("EmbeddedTmpl"), template.get("DestPath")
        refuse = template.source.refuse
        if target is None:
            raise Node("", template.origin).unlike('a "DestPath"', "Say where the file goes.")
        pieces = _ENV_CALL.split(nodes.text(written)) if written else [""]
        content = text.escape(pieces[0])
        for name, after in zip(pieces[1::2], pieces[2::2], strict=True):
            content += self._value(name, target, "") + text.escape(after)
        if any(template.text("LeftDelim", "{{") in piece for piece in pieces[::2]):
            cause = 'a template can hold only text and {{ env "NAME" }}.'
            refuse(cause, "Make the file in a prestart task.", (written or target).origin)
        mode = template.text("Perms", "644")
        if not re.fullmatch(r"[0-7]{3,4}", mode):
            raise Node(mode, template.origin).unlike("permissions", "Write them like 0755.")
        path = self._fill(target)
        if not path.startswith("${ROTA_SCRATCH}"):
            path = posixpath.join(self.folder, path.lstrip("/"))
        self.files.append((path, mode, content))
        if template.flag("Envvars"):
            for name, _, value in re.findall(
                r"""(?m)^\s*(\w+)\s*=\s*(["']?)(.*?)\2\s*$""", content
            ):
                self.env[name] = value
        # A template that is filled in once never changes.
        silent = ("ChangeMode", "ChangeSignal", "Splay", "RightDelim", "Once", "Wait", "Uid", "Gid")
        template.close(silent, {"SourcePath": 'Put its text in "EmbeddedTmpl".'})

    def _read_command(self, config: Stanza) -> list[str]:
        def words(key: str) -> list[str]:
            node = config.get(key)
            return [self._fill(item) for item in nodes.items(node)] if node else []

        source, driver = self.stanza.source, self.stanza.get("Driver")
        if driver is None:
            raise Node("", self.stanza.origin).unlike('a "Driver"', 'Give one, like "raw_exec".')
        kind, program = nodes.text(driver), words("command")
        if kind in _CONTAINERS:
            if not (image := config.get("image")):
                raise Node("", config.origin).unlike('an "image"', "Name the container's.")
            named = self._fill(image).removeprefix("docker://")
            self.image = Setting(f"docker://{named}", image.origin)
            entry = words("entrypoint")
            if program and not entry:
                source.ignore(
                    "any ENTRYPOINT of the image", config.origin, "the command runs alone"
                )
            program = [*entry, *program] or [ENTRY_POINT]
        elif kind == "java":
            path = [word for part in words("class_path") for word in ("-cp", part)]
            jar = [word for part in words("jar_path") for word in ("-jar", part)]
            program = ["java", *words("jvm_options"), *path, *jar, *words("class")]
        elif kind not in _PLAIN:
            mend = f"Use one of {', '.join((*_PLAIN, *_CONTAINERS))}."
            source.refuse(f'the driver "{kind}" cannot be honoured.', mend, driver.origin)
            return program or ["false"]
        elif not program:
            raise Node("", config.origin).unlike('a "command"', 'Give the task\'s "Config" one.')
        if kind in _PLAIN[1:]:
            source.ignore(f'the isolation of the driver "{kind}"', driver.origin)
        argv = [*program, *words("args")]
        self.work_dir = words("work_dir")[:1]
        if self.image:
            texts = [*argv, *self.work_dir, *self.env.values(), *(file[2] for file in self.files)]
            named_folders = sorted(set(_MOUNTED.findall(" ".join(texts))))
            self.binds = [*(f"{name}:/{name}" for name in named_folders), *self._volumes(config)]
        config.close(silent=("ports",), refused=_REFUSED_CONFIG)
        return argv

    def _volumes(self, config: Stanza) -> Iterator[str]:
        written = nodes.items(config.get("volumes") or Node([], config.origin))
        for mount in (*config.many("mount"), *config.many("mounts")):
            paths = [mount.text("source"), mount.text("target"), *["ro"] * mount.flag("readonly")]
            bind = ":".join(paths) if mount.text("type") == "bind" else ""
            written = [*written, Node(bind, mount.origin, quoted=True)]
        for node in written:
            if found := _VOLUME.fullmatch(self._fill(node)):
                yield found[1] + ":ro" * ("ro" in found[2].lstrip(":").split(","))
            else:
                cause = "only a file or a folder can be mounted, with no comma in its path."
                config.source.refuse(cause, 'Write it like "local/data:/data".', node.origin)


def variable(name: str) -> str:
    """Nomad puts "_" for whatever else is in a variable's name."""
    return re.sub(r"[^A-Za-z0-9_.]", "_", name) or "_"
