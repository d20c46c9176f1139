"""Works Labelme's real window. A test copies this to `sitecustomize.py`, so that it runs inside Labelme's process.

For each window it logs the photos, shapes and classes on show. Where LABELME_USER_DRAWS is set, it unticks every flag
and draws a 100x4 cable on each photo, and presses Save where Labelme has not saved by itself.
"""

import json
import os
import sys


def work():
    from PyQt5 import QtCore, QtWidgets

    (window,) = [each for each in QtWidgets.QApplication.topLevelWidgets() if isinstance(each, QtWidgets.QMainWindow)]
    module, docks, shown = sys.modules[type(window).__module__], window._docks, {}
    for row in range(docks.file_list.count() or 1):
        docks.file_list.setCurrentRow(row)
        shown[os.path.basename(window._image_path)] = [item.shape().label for item in docks.label_list]
        if os.environ.get("LABELME_USER_DRAWS"):
            for index in range(docks.flag_list.count()):
                docks.flag_list.item(index).setCheckState(QtCore.Qt.Unchecked)
            cable = module.Shape(label="cable", shape_type="polygon")
            for x, y in ((10, 10), (110, 10), (110, 14), (10, 14)):
                cable.add_point(QtCore.QPointF(x, y))
            cable.close()
            window._load_shapes([cable], replace=False)
            window.mark_dirty()
            if window._is_changed:
                window._actions.save.trigger()
    with open(os.environ["LABELME_USER_LOG"], "a") as log:
        print(
            json.dumps({"shown": shown, "classes": window._config["labels"], "epsilon": window._config["epsilon"]}),
            file=log,
        )
    return int(os.environ.get("LABELME_USER_EXIT", 0))


if "labelme" in sys.orig_argv:
    from PyQt5 import QtWidgets

    def fail(_parent, _title, text, *_):
        print(text, file=sys.__stderr__, flush=True)
        os._exit(3)

    QtWidgets.QApplication.exec_ = lambda _application: work()
    QtWidgets.QMessageBox.critical = fail
