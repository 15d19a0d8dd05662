"""The tutorial's commands, against the simulator."""

import re

from support import Case, blocks


class Tutorial(Case):
    def test_each_command_exits_as_the_page_says(self) -> None:
        url = self.simulator("--slots", "8")
        commands = "".join(blocks("tutorial.md", "sh")).replace("http://localhost:8000", url).splitlines()
        self.assertGreaterEqual(len(commands), 7)
        for command in commands:
            stated = re.search(r"# exits (\d+)$", command)
            self.expect(self.shell(command), int(stated[1]) if stated else 0)
