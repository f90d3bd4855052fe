data: $DATA/plantdoc
sources:
  - name: PlantDoc
    licence: CC BY 4.0
    credit: Singh et al. 2020
    url: https://github.com/pratikkayal/PlantDoc-Object-Detection-Dataset
  - name: PlantDoc lesion masks
    licence: CC0, by a third party's account
    credit: Fakhre Alam
