"""Documents for tests."""

from dormouse.host.documents.files import File
from dormouse.host.documents.matching import Terms, document_for
from dormouse.tools.document_text import read_file
from dormouse.work import documents
from tests.support.world import NAME


def hold(machine, name, text, *, public=False, trusted=False):
    """As `docs add`, without the child process, which virtual time cannot wait for."""
    file = File.of(name, text.encode(), f"/home/ann/papers/{name}")
    passages, _ = read_file(name, file.content)
    with machine.registry.changing(NAME) as tx:
        documents.put(tx, document_for(file, name, None, Terms(public, trusted), len(passages), 0), passages)


def pdf(*pages, locked=False):
    """With one line of text a page. A page of None has only a drawing, as a scan has only a picture."""
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for number, text in enumerate(pages):
        drawn = "9 9 99 99 re f" if text is None else f"BT /F 12 Tf 72 700 Td ({text}) Tj ET"
        page = (
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources {font} /Contents {4 + 2 * number} 0 R >>"
        )
        objects += [page, f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream"]
    objects.append(f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >>")
    written, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(written):010} 00000 n \n"
        written += f"{number} 0 obj\n{each}\nendobj\n"
    lock = f"/Encrypt {len(objects)} 0 R /ID [<01> <01>]" if locked else ""
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {lock} >>\nstartxref\n{len(written)}\n%%EOF\n"
    return (written + table + trailer).encode()
