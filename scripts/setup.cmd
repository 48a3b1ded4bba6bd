@echo off
rem Makes .venv ready, with the development tools if the first argument is `dev`. Quick when it is ready already.
setlocal
rem Or cmd would take a py.bat or python.bat of the caller's folder.
set NoDefaultCurrentDirectoryInExePath=1
rem Python has had tomllib since 3.11.
set JACE_SETUP=python
call python -I -c "import tomllib" >nul 2>nul
if not errorlevel 1 goto found
set JACE_SETUP=py
call py -I -c "import tomllib" >nul 2>nul
if not errorlevel 1 goto found
echo Jace needs Python 3.11 or newer, and none is on the PATH. 1>&2
exit /b 1
:found
call %JACE_SETUP% -I "%~dp0environment.py" %* <nul 1>&2
exit /b %errorlevel%
