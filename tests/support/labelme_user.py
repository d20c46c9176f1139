"""Works Labelme's real window. A test copies this to `sitecustomize.py`, so that it runs inside Labelme's process.

For each window it logs the photos, shapes and classes on show. Where LABELME_USER_DRAWS is set, it unticks every flag
and draws a 100x4 cable on each photo. LABELME_USER_DOES is JSON with steps for each photo's name, such as
{"a.jpg": [["drag", 0, -1, [50, 20]], ["untick"]]}. It never presses Save, as Labelme saves by itself.
"""

import json
import os
import sys
from importlib.util import find_spec
from types import ModuleType

CABLE = ((10, 10), (110, 10), (110, 14), (10, 14))


def work():
    (window,) = [each for each in QtWidgets.QApplication.topLevelWidgets() if isinstance(each, QtWidgets.QMainWindow)]
    docks, shown, outlines = window._docks, {}, {}
    draws = os.environ.get("LABELME_USER_DRAWS")
    for row in range(docks.file_list.count() or bool(window._image_path)):
        docks.file_list.setCurrentRow(row)
        name, shapes = os.path.basename(window._image_path), [item.shape() for item in docks.label_list]
        shown[name] = [shape.label for shape in shapes]
        outlines[name] = [[shape.shape_type, [point_of(point) for point in shape.points]] for shape in shapes]
        steps = json.loads(os.environ.get("LABELME_USER_DOES", "{}")).get(name, [])
        for step, *arguments in [["untick"], ["draw", "polygon", CABLE]] if draws else steps:
            STEPS[step](window, *arguments)
            window.mark_dirty()
    with open(os.environ["LABELME_USER_LOG"], "a") as log:
        settings = {"classes": window._config["labels"], "epsilon": window._config["epsilon"]}
        print(json.dumps({"shown": shown, "outlines": outlines, "colours": colours(window), **settings}), file=log)
    if not window.close():
        fail(None, "", "The window did not close.")
    return int(os.environ.get("LABELME_USER_EXIT", 0))


def point_of(point):
    return point.tolist() if IS_7 else [point.x(), point.y()]


def colours(window):
    labels = window._docks.unique_label_list
    names = [labels.item(row).data(QtCore.Qt.ItemDataRole.UserRole) for row in range(labels.count())]
    return {name: list(window._get_rgb_by_label(label=name, unique_label_list=labels)) for name in names}


def untick(window):
    for index in range(window._docks.flag_list.count()):
        window._docks.flag_list.item(index).setCheckState(QtCore.Qt.CheckState.Unchecked)


def draw(window, kind, points):
    shape_class = sys.modules[type(window).__module__].Shape
    if IS_7:
        import numpy as np

        shape = shape_class(
            label="cable", shape_type=kind, points=np.array(points, float), flags={}, description="", closed=True
        )
    else:
        shape = shape_class(label="cable", shape_type=kind)
        for x, y in points:
            shape.add_point(QtCore.QPointF(x, y))
        shape.close()
    window._load_shapes([shape], replace=False)


def drag(window, number, vertex, to):
    window._canvas_widgets.canvas.shapes[number].points[vertex] = to if IS_7 else QtCore.QPointF(*to)


def delete(window, number):
    canvas = window._canvas_widgets.canvas
    canvas.select_shapes(shapes=[canvas.shapes[number]])
    window.remove_labels(shapes=canvas.delete_selected())


def edit(window, number, label=None):
    """Open a shape's dialog, and untick its flags there or else type another label."""
    canvas, dialog = window._canvas_widgets.canvas, window._label_dialog
    canvas.select_shapes(shapes=[canvas.shapes[number]])

    def fill_in():
        if label:
            dialog.edit.setText(label)
        else:
            for box in dialog.findChildren(QtWidgets.QCheckBox):
                box.setChecked(False)
        dialog.accept()

    QtCore.QTimer.singleShot(0, fill_in)
    window._edit_label()


STEPS = {step.__name__: step for step in (untick, draw, drag, delete, edit)}


class Unused(ModuleType):
    """Stands for a library behind Labelme's AI tools. No test uses them, and they take half of its start."""

    __path__ = ()

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Unused(name)


def fail(_parent, _title, text, *_):
    print(text, file=sys.__stderr__, flush=True)
    os._exit(3)


if any(os.path.basename(argument) == "labelme" for argument in sys.orig_argv[:4]):
    if IS_7 := bool(find_spec("PySide6")):
        from PySide6 import QtCore, QtWidgets
    else:
        from PyQt5 import QtCore, QtWidgets

        sys.modules |= {name: Unused(name) for name in ("osam", "osam.types", "onnxruntime", "scipy.spatial")}

    setattr(QtWidgets.QApplication, "exec" if IS_7 else "exec_", lambda _application: work())
    QtWidgets.QMessageBox.critical = QtWidgets.QMessageBox.question = fail
    QtWidgets.QMessageBox.show = QtWidgets.QMessageBox.exec = lambda box: fail(
        None, "", " ".join([box.text(), box.informativeText(), box.detailedText()])
    )
