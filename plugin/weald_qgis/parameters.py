"""The dialog's parameter for each kind of input."""

from __future__ import annotations

from typing import Any

from qgis import core

from .description import Input

_Type = core.QgsProcessing.SourceType


def parameter_for(given: Input, features: str) -> Any:
    """`features` is the name of the parameter that has the fields."""
    parameter = _of_kind(given, features)
    flag = core.QgsProcessingParameterDefinition.Flag
    if not (given.is_required or given.default or given.kind == "switch"):
        parameter.setFlags(parameter.flags() | flag.FlagOptional)
    if given.is_advanced:
        parameter.setFlags(parameter.flags() | flag.FlagAdvanced)
    parameter.setHelp(given.help)
    return parameter


def _of_kind(given: Input, features: str) -> Any:
    """Numbers start unset, as weald's defaults depend on the task and the model."""
    named, kind = (given.name, given.label), given.kind
    return {
        "features": lambda: core.QgsProcessingParameterFeatureSource(*named, [_Type.TypeVector]),
        "area": lambda: core.QgsProcessingParameterFeatureSource(
            *named, [_Type.TypeVectorAnyGeometry]
        ),
        "column": lambda: core.QgsProcessingParameterField(*named, None, features),
        "columns": lambda: core.QgsProcessingParameterField(
            *named, None, features, allowMultiple=True
        ),
        "map": lambda: core.QgsProcessingParameterRasterLayer(*named),
        "raster": lambda: core.QgsProcessingParameterRasterLayer(*named),
        "rasters": lambda: core.QgsProcessingParameterMultipleLayers(*named, _Type.TypeRaster),
        "vectors": lambda: core.QgsProcessingParameterMultipleLayers(
            *named, _Type.TypeVectorAnyGeometry
        ),
        "model": lambda: core.QgsProcessingParameterFile(*named, extension="weald"),
        "switch": lambda: core.QgsProcessingParameterBoolean(*named, False),
        "choice": lambda: core.QgsProcessingParameterEnum(
            *named, given.choices, defaultValue=given.default, usesStaticStrings=True
        ),
        "whole": lambda: core.QgsProcessingParameterNumber(*named, minValue=given.least),
        "text": lambda: core.QgsProcessingParameterString(*named),
        "lines": lambda: core.QgsProcessingParameterString(*named, multiLine=True),
        "folder_out": lambda: core.QgsProcessingParameterFolderDestination(*named),
        "features_out": lambda: core.QgsProcessingParameterVectorDestination(*named),
        "map_out": lambda: core.QgsProcessingParameterRasterDestination(*named),
    }[kind]()
